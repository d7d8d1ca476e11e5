"""The daemon's side of a kernel. The program at the other end of the pipe is `creche_kernel`."""
