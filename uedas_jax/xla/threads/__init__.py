"""A loop of integer JAX code as a GPU kernel in which every value is a register of one thread.

`unrolling` turns the traced loop into `code`, which NumPy can interpret and `mosaic` can launch, on the
GPUs that `devices` admits.
"""
