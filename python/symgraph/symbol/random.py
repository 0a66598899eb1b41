"""Random symbols."""

from symgraph._sampling import Sampler
from symgraph._symbol import Symbol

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
