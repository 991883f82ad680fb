"""The size of an instance type, from moto's copy of EC2's catalogue."""

from dataclasses import dataclass

from moto.ec2.models.instance_types import INSTANCE_TYPES

from .errors import Ec2Error


@dataclass(frozen=True)
class Shape:
    cpus: int
    memory_mib: int
    gpus: int
    threads_per_core: int


def shape_of(instance_type: str) -> Shape:
    if (info := INSTANCE_TYPES.get(instance_type)) is None:
        raise Ec2Error(
            "InvalidParameterValue", f"Invalid value '{instance_type}' for InstanceType."
        )
    return Shape(
        cpus=info["VCpuInfo"]["DefaultVCpus"],
        memory_mib=info["MemoryInfo"]["SizeInMiB"],
        gpus=sum(gpu["Count"] for gpu in info.get("GpuInfo", {}).get("Gpus", [])),
        threads_per_core=info["VCpuInfo"].get("DefaultThreadsPerCore", 1),
    )
