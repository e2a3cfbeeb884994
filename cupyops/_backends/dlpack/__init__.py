"""Any other library's arrays, through DLPack or the CUDA array interface."""
