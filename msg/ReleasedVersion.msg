# A version that robots may fetch with get_blob. Its manifest names all other blobs that it needs.

uint32 version      # 0: none
string manifest     # the SHA-256 of its manifest
string graph        # the SHA-256 of its network as an ONNX graph
string calibration  # the SHA-256 of its network's activation ranges, for int8; empty: none
uint32[] earlier    # released before it and not withdrawn: a robot may finish fetching one
