symgraph_layer(ops UNITS "nn|loss|attention|linear" "shape|indexing|search|sources" "image|detection" "sequence|control" onnx)
