find_package(libdeflate CONFIG REQUIRED GLOBAL)
find_package(miniz CONFIG REQUIRED GLOBAL)
find_package(JPEG REQUIRED GLOBAL)
find_package(PNG REQUIRED GLOBAL)

symgraph_layer(io LIBRARIES JPEG::JPEG PNG::PNG libdeflate::libdeflate_shared miniz::miniz nlohmann_json::nlohmann_json)
