symgraph_layer(graph LIBRARIES symgraph_json)
