symgraph_layer(registry)
