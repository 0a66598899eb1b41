"""Random arrays."""

from symgraph._array import NDArray
from symgraph._sampling import Sampler
from symgraph.ndarray import _internal

_sampler = Sampler(NDArray)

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

uniform_like = _internal._random_uniform_like
normal_like = _internal._random_normal_like
poisson_like = _internal._random_poisson_like
exponential_like = _internal._random_exponential_like
gamma_like = _internal._random_gamma_like
negative_binomial_like = _internal._random_negative_binomial_like
generalized_negative_binomial_like = _internal._random_generalized_negative_binomial_like
