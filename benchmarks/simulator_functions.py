"""Test functions for surrogates, each with its usual ranges.

The formulas are those collected by Surjanovic and Bingham, Virtual Library of Simulation
Experiments. Each takes one array for each input.
"""

import numpy as np
from numpy import cos, exp, log, pi, sin, sqrt


def borehole(rw, r, tu, hu, tl, hl, length, kw):
    ratio = log(r / rw)
    return (
        2 * pi * tu * (hu - hl) / (ratio * (1 + 2 * length * tu / (ratio * rw**2 * kw) + tu / tl))
    )


def branin(a, b):
    valley = b - 5.1 / (4 * pi**2) * a**2 + 5 / pi * a - 6
    return valley**2 + 10 * (1 - 1 / (8 * pi)) * cos(a) + 10


def hartmann6(*x):
    rates = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
    squares = (np.stack(x, axis=-1)[:, None] - 1e-4 * np.array(centres)) ** 2
    return -exp(-(rates * squares).sum(axis=2)) @ [1, 1.2, 3, 3.2]


def otl_circuit(rb1, rb2, rf, rc1, rc2, beta):
    base, gain = 12 * rb2 / (rb1 + rb2), beta * (rc2 + 9)
    return ((base + 0.74) * gain + 11.35 * rf + 0.74 * rf * gain / rc1) / (gain + rf)


def piston(mass, area, v0, k, p0, ambient, t0):
    force, gas = p0 * area + 19.62 * mass - k * v0 / area, p0 * v0 * ambient / t0
    volume = area / (2 * k) * (sqrt(force**2 + 4 * k * gas) - force)
    return 2 * pi * sqrt(mass / (k + area**2 * gas / volume**2))


def wing_weight(area, fuel, aspect, sweep, q, taper, thickness, load, gross, paint):
    c = cos(np.radians(sweep))
    shape = (aspect / c**2) ** 0.6 * taper**0.04 * (100 * thickness / c) ** -0.3
    return (
        0.036 * area**0.758 * fuel**0.0035 * q**0.006 * shape * (load * gross) ** 0.49
        + area * paint
    )


def ishigami(a, b, c):
    return sin(a) + 7 * sin(b) ** 2 + 0.1 * c**4 * sin(a)


def franke(a, b):
    a, b = 9 * a, 9 * b
    return (
        0.75 * exp(-((a - 2) ** 2 + (b - 2) ** 2) / 4)
        + 0.75 * exp(-((a + 1) ** 2) / 49 - (b + 1) / 10)
        + 0.5 * exp(-((a - 7) ** 2 + (b - 3) ** 2) / 4)
        - 0.2 * exp(-((a - 4) ** 2) - (b - 7) ** 2)
    )


def friedman(a, b, c, d, e):
    return 10 * sin(pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def currin(a, b):
    rational = np.polyval([2300, 1900, 2092, 60], a) / np.polyval([100, 500, 4, 20], a)
    return (1 - exp(-1 / (2 * b))) * rational


def camel(a, b):
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + (4 * b**2 - 4) * b**2


def rosenbrock(*x):
    x = np.array(x)
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (x[:-1] - 1) ** 2).sum(axis=0)


def ackley(*x):
    x = np.array(x)
    return (
        20 + np.e - 20 * exp(-0.2 * sqrt((x**2).mean(axis=0))) - exp(cos(2 * pi * x).mean(axis=0))
    )


def robot_arm(*x):
    return abs((np.array(x[4:]) * exp(1j * np.cumsum(x[:4], axis=0))).sum(axis=0))


def sobol_g(*x):
    return np.prod([(abs(4 * v - 2) + i / 2) / (1 + i / 2) for i, v in enumerate(x)], axis=0)


def forrester(a):
    return (6 * a - 2) ** 2 * sin(12 * a - 4)


def park(a, b, c, d):
    return a / 2 * (sqrt(1 + (b + c**2) * d / a**2) - 1) + (a + 3 * d) * exp(1 + sin(c))


def dette_pepelyshev(a, b, c):
    return (
        4 * (a - 2 + 8 * b - 8 * b**2) ** 2 + (3 - 4 * b) ** 2 + 16 * sqrt(c + 1) * (2 * c - 1) ** 2
    )


def gramacy_lee(a, b):
    return a * exp(-(a**2) - b**2)


def corner_peak(*x):
    return (1 + np.mean(x, axis=0) * 2) ** -(len(x) + 1)


# Each function's least and greatest inputs.
USUAL = {
    borehole: (
        [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855],
        [0.15, 50000, 115600, 1110, 116, 820, 1680, 12045],
    ),
    branin: ([-5, 0], [10, 15]),
    hartmann6: ([0] * 6, [1] * 6),
    otl_circuit: ([50, 25, 0.5, 1.2, 0.25, 50], [150, 70, 3, 2.5, 1.2, 300]),
    piston: (
        [30, 0.005, 0.002, 1000, 90000, 290, 340],
        [60, 0.02, 0.01, 5000, 110000, 296, 360],
    ),
    wing_weight: (
        [150, 220, 6, -10, 16, 0.5, 0.08, 2.5, 1700, 0.025],
        [200, 300, 10, 10, 45, 1, 0.18, 6, 2500, 0.08],
    ),
    ishigami: ([-pi] * 3, [pi] * 3),
    franke: ([0, 0], [1, 1]),
}
OTHERS = {
    friedman: ([0] * 5, [1] * 5),
    currin: ([0, 0], [1, 1]),
    camel: ([-2, -1], [2, 1]),
    rosenbrock: ([-2] * 4, [2] * 4),
    ackley: ([-5] * 2, [5] * 2),
    robot_arm: ([0] * 8, [2 * pi] * 4 + [1] * 4),
    sobol_g: ([0] * 4, [1] * 4),
    forrester: ([0], [1]),
    park: ([0] * 4, [1] * 4),
    dette_pepelyshev: ([0] * 3, [1] * 3),
    gramacy_lee: ([-2, -2], [6, 6]),
    corner_peak: ([0] * 4, [1] * 4),
}
