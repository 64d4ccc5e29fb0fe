"""An adapter for each source and target, for test_driver_contract.py."""
