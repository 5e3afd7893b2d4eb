"""Data as each release wrote it, in VERSION.tar.xz. An archive never changes once released."""
