"""What kernels do, checked in the same way on every device and in the simulator."""
