symgraph_layer(executor UNITS compiler)
