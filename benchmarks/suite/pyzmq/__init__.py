"""Python receivers: Fanwire beside pyzmq over ipc://."""
