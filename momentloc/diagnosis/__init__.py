"""`doctor`: what is installed, whether each stage works on a device, and what limits the speed."""
