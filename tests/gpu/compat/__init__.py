"""The GPU compatibility suite, which scripts/compat.sh runs.

Each case runs in three roles: without Deft, as an urgent process and as a background one. To add a case,
write it in cases/ or native/, and give it a line in catalog.py.
"""
