"""A fuzzer for everything that ``kg build`` reads. See README.md in this directory."""
