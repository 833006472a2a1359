"""What the nodes share: parameters, threads, cameras and message conversion."""
