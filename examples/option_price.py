"""Prices options by Monte Carlo: random numbers, a function as an argument, and a sum in two stages.

python examples/option_price.py
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

import syclone as sy
from syclone import kernel_api as kapi

PATHS, DATES, GROUP = 2**18, 12, 128


class Market(NamedTuple):
    spot: float
    strike: float
    rate: float
    volatility: float


@sy.device_func
def european(last, mean, strike):
    return max(last - strike, 0.0)


@sy.device_func
def asian(last, mean, strike):
    return max(mean - strike, 0.0)


@sy.kernel
def simulate(item: kapi.NdItem, market, payoff, seed, total):
    """Follows one path for a year. The kernel is compiled once for each `payoff`."""
    path, group = item.get_global_id(0), item.get_group()
    drift = (market.rate - market.volatility**2 / 2) / DATES
    price, mean = market.spot, 0.0
    for date in range(DATES):
        shock = sy.random.normal(seed, path, date)
        price *= math.exp(drift + market.volatility * shock / math.sqrt(DATES))
        mean += price / DATES
    partial = kapi.reduce_over_group(group, payoff(price, mean, market.strike), kapi.plus)
    if group.leader:
        kapi.AtomicRef(total, 0).fetch_add(partial)


def monte_carlo(market, payoff):
    total = np.zeros(1)
    simulate[sy.NdRange((PATHS,), (GROUP,))](market, payoff, 0, total)
    return math.exp(-market.rate) * total[0] / PATHS


def black_scholes(spot, strike, rate, volatility):
    d = (math.log(spot / strike) + rate) / volatility + volatility / 2
    return spot * NormalDist().cdf(d) - strike * math.exp(-rate) * NormalDist().cdf(d - volatility)


def main():
    market = Market(spot=100.0, strike=105.0, rate=0.03, volatility=0.2)
    estimate, exact = monte_carlo(market, european), black_scholes(*market)
    assert abs(estimate - exact) < 0.1, estimate
    print(f"European call: {estimate:.2f}, and {exact:.2f} by Black-Scholes")
    print(f"Asian call:    {monte_carlo(market, asian):.2f}")


if __name__ == "__main__":
    main()
