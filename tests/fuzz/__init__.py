"""Random kernels, run on each device and compared with the simulator bit for bit.

For a long run: `PYTHONPATH=tests python -m fuzz --help`.
"""
