"""What a figure must be, and whether it is."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    text: str
    bound: float
    inclusive: bool = True

    def verdict(self, value: float) -> str:
        """
        >>> at_most(1.3).verdict(1.3), under(1).verdict(1), times_faster(2).verdict(0.49)
        ('met', '**missed**', 'met')
        """
        met = value <= self.bound if self.inclusive else value < self.bound
        return "met" if met else "**missed**"


def at_most(bound: float, unit: str = "") -> Target:
    return Target(f"≤ {bound:g} {unit}".strip(), bound)


def under(bound: float, unit: str = "") -> Target:
    return Target(f"< {bound:g} {unit}".strip(), bound, inclusive=False)


def times_faster(factor: float) -> Target:
    return Target(f"≤ 1/{factor:g} = {1 / factor:.3f}", 1 / factor)
