"""What stoker knows of torch, JAX and the machine. No framework is imported until it is asked for."""
