"""Private: device, precision, memory and kernels. Only this package knows the platform."""
