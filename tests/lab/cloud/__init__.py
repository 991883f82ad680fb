"""The lab's cloud: moto, the behaviour it lacks, faults, and a host for each instance."""
