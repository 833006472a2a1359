# A version that robots may fetch with get_blob. Its manifest names all other blobs that it needs.

uint32 version   # 0: none
string manifest  # the SHA-256 of its manifest
string graph     # the SHA-256 of its network as an ONNX graph
