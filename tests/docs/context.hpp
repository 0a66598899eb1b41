#pragma once

// What the manual's code takes for granted. It is compiled and never linked.

#include <iostream>
#include <symgraph/io/register_operator.hpp>
#include <symgraph/symgraph.hpp>
#include <thread>

#include "parallel/mpi.hpp"

namespace sg = symgraph;

extern sg::Symbol graph, score, scores, x, w;
extern sg::Tensor tensor;
extern sg::Executor net, generator, critic;
extern sg::Loader batches, loader;
extern sg::Sgd sgd;
extern sg::Adam generator_adam, critic_adam;
extern sg::ShapeMap shapes;
extern sg::Symbol loss;
extern sg::Tensor image;
extern int steps;
extern double rate;
sg::Symbol loss_of(const sg::Symbol& weight);
