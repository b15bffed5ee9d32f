"""Search spaces: each setting has a list of choices, a range, or one fixed value."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from surglake.training.plan import Request, settings_for
from surglake_schemas.errors import UsageError
from surglake_schemas.settings.base import Settings, resolve


class _Range(Settings):
    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Space:
    fixed: dict[str, Any]
    choices: dict[str, list[Any]]
    distributions: dict[str, BaseDistribution]
    """For Optuna. A choice is drawn by its position, since it may itself be a list."""

    @classmethod
    def of(cls, values: Mapping[str, Any], request: Request) -> "Space":
        """Every bound and choice is checked now, not by the trial that first draws it."""
        fixed = {name: value for name, value in values.items() if not isinstance(value, list | dict)}
        choices = {name: value for name, value in values.items() if isinstance(value, list)}

        def checked(name: str, value: object) -> Any:
            overrides = {**fixed, **request.overrides, name: value}
            return getattr(settings_for(replace(request, overrides=overrides)), name)

        distributions: dict[str, BaseDistribution] = {}
        for name, value in values.items():
            if name in fixed or name in request.overrides:
                continue
            if name == "folds":
                raise UsageError(
                    "folds decides which videos validate, so trials that differ in it do not compare"
                )
            if not value:
                raise UsageError(f"{name} has no choices: list some, or leave it out")
            if name in choices:
                for choice in value:
                    checked(name, choice)
                distributions[name] = CategoricalDistribution(range(len(value)))
                continue
            try:
                span = resolve(_Range, value)
                low, high = checked(name, span.low), checked(name, span.high)
                numbers = IntDistribution if isinstance(low, int) else FloatDistribution
                distributions[name] = numbers(low, high, log=span.log)
            except (UsageError, ValueError) as error:
                raise UsageError(f"In the range of {name}: {error}") from None
        if not distributions:
            raise UsageError(
                "The space varies nothing. Give a setting choices, as in maps = [32, 64], "
                "or a range, as in dropout = { low = 0.1, high = 0.5 }"
            )
        return cls(fixed, choices, distributions)

    def settings(self, drawn: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.choices[name][v] if name in self.choices else v for name, v in drawn.items()}

    def drawn(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The inverse of `settings`."""
        return {
            name: self.choices[name].index(v) if name in self.choices else v for name, v in settings.items()
        }


class Sampler:
    """Optuna's TPE, which never offers the same settings twice."""

    _MOST_REPEATS = 200

    def __init__(self, space: Space, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._space, self._seed = space, seed
        self._tried: list[dict[str, Any]] = []
        self._scored: list[optuna.trial.FrozenTrial] = []

    def reserve(self, settings: Mapping[str, Any]) -> None:
        self._tried.append(dict(settings))

    def tell(self, settings: Mapping[str, Any], score: float) -> None:
        params, distributions = self._space.drawn(settings), self._space.distributions
        self._scored.append(
            optuna.trial.create_trial(params=params, distributions=distributions, value=score)
        )

    def ask(self) -> dict[str, Any] | None:
        """None once a finite space is used up. The seed moves on, so that a resumed sweep does too."""
        seed = int(np.random.default_rng([self._seed, len(self._tried)]).integers(2**32))
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
        study.add_trials(self._scored)
        for _ in range(self._MOST_REPEATS):
            settings = self._space.settings(study.ask(self._space.distributions).params)
            if settings not in self._tried:
                self.reserve(settings)
                return settings
            if isinstance(study.sampler, optuna.samplers.TPESampler):
                study.sampler = optuna.samplers.RandomSampler(seed)  # TPE would keep to its favourite.
        return None
