"""The members of the blend. A new kind is a subclass of `Member`, and a line in `MEMBERS`."""

from rbfit.members.additive import AdditiveMember
from rbfit.members.kernel.member import KernelMember
from rbfit.members.member import Member
from rbfit.members.time.member import TimeMember
from rbfit.members.trees import TreesMember

# A recipe names its members by these keys, so they are part of the file format.
MEMBERS: dict[str, type[Member]] = {
    "kernel": KernelMember,
    "additive": AdditiveMember,
    "trees": TreesMember,
    "time": TimeMember,
}


def key_of(member: Member) -> str:
    return next(key for key, kind in MEMBERS.items() if type(member) is kind)
