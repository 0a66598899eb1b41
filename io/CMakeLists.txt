symgraph_dependency(deflate HEADER libdeflate.h LIBRARIES deflate)
symgraph_dependency(miniz HEADER miniz.h FOLDER miniz LIBRARIES miniz DEFINITIONS MINIZ_NO_ZLIB_COMPATIBLE_NAMES)
symgraph_dependency(jpeg HEADER jpeglib.h LIBRARIES jpeg)
symgraph_dependency(zlib HEADER zlib.h LIBRARIES z)
symgraph_dependency(png HEADER png.h LIBRARIES png)
target_link_libraries(symgraph_png INTERFACE symgraph_zlib)

symgraph_layer(io LIBRARIES symgraph_deflate symgraph_miniz symgraph_zlib symgraph_jpeg symgraph_png symgraph_json)
