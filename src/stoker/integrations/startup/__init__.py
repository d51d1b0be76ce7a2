"""`stoker run` puts this folder on PYTHONPATH, so it holds nothing but the file that Python runs at its start."""
