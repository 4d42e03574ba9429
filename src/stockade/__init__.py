"""Run commands with their files, network and credentials confined by the operating system."""

__version__ = "0.1.0"
