"""What depends on the step's number: the learning rate and the weight average."""

import math

from common.config import Config, get


def learning_rate(rules: list[Config], step: int) -> float:
    if not rules:
        return 0.0
    started = [r for r in rules if get(r, "starting_step") <= step]
    if not started:
        return float(min(rules, key=lambda r: get(r, "starting_step")).get("lr", [0.0])[0])
    rule = max(started, key=lambda r: get(r, "starting_step"))
    rates: list[float] = rule.get("lr") or [0.0]
    spans: list[int] = rule.get("duration_steps", [])
    at: int = step - get(rule, "starting_step")
    if get(rule, "loop") and sum(spans):
        at %= sum(spans)
    for i, span in enumerate(spans):
        if at < span:
            a, b = (rates[min(j, len(rates) - 1)] for j in (i, i + 1))
            kind = (rule.get("transition", []) + [""] * len(spans))[i]
            ramps = {"LINEAR": at / span, "COSINE": (1 - math.cos(math.pi * at / span)) / 2}
            return a + (b - a) * ramps.get(kind, 0.0)
        at -= span
    return rates[-1]


def swa_weight(swa: Config, done: int, total: int) -> float:
    period: int = get(swa, "period_steps")
    if done % period == 0:
        return 1.0
    return done % period / period if done == total else 0.0
