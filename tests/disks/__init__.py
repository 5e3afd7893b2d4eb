"""Power cuts, I/O errors and damage, under real servers and real LMDB."""
