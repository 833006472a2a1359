"""Image encodings, preprocessing and augmentation."""
