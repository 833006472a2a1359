"""Detection data sets: YOLO, COCO and Pascal VOC folders, with their boxes and outlines."""
