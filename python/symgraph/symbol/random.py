"""Random symbols."""

from symgraph._base.sampling import Sampler
from symgraph._symbol.symbol import Symbol

_sampler = Sampler(Symbol)

uniform = _sampler.uniform
normal = _sampler.normal
randn = _sampler.randn
randint = _sampler.randint
poisson = _sampler.poisson
exponential = _sampler.exponential
gamma = _sampler.gamma
negative_binomial = _sampler.negative_binomial
generalized_negative_binomial = _sampler.generalized_negative_binomial
multinomial = _sampler.multinomial
shuffle = _sampler.shuffle

uniform_like = _sampler.like("uniform")
normal_like = _sampler.like("normal")
poisson_like = _sampler.like("poisson")
exponential_like = _sampler.like("exponential")
gamma_like = _sampler.like("gamma")
negative_binomial_like = _sampler.like("negative_binomial")
generalized_negative_binomial_like = _sampler.like("generalized_negative_binomial")

__all__ = [
    "exponential", "exponential_like", "gamma", "gamma_like", "generalized_negative_binomial",
    "generalized_negative_binomial_like", "multinomial", "negative_binomial", "negative_binomial_like", "normal",
    "normal_like", "poisson", "poisson_like", "randint", "randn", "shuffle", "uniform", "uniform_like",
]  # fmt: skip
