"""Which cells behaved abnormally. `celltide.alerts` is the function in `api`."""
