"""What torch, CUDA and Python allow, and the targets that follow from it."""
