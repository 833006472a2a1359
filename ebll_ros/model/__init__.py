"""The network: backbones as chains of stages, task heads and autoencoders."""
