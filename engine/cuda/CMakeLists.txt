find_package(CUDAToolkit 13.0 REQUIRED GLOBAL)

# cuDNN lies in the toolkit, in a system folder, or in a Python package that CUDNN_ROOT names.
find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDNN_ROOT}/include ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDNN_ROOT}/lib ${CUDAToolkit_LIBRARY_DIR} REQUIRED)
find_path(CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h HINTS ${CUDNN_FRONTEND_ROOT}/include REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp *.cu)
add_library(symgraph_cuda OBJECT ${sources})
symgraph_compile_options(symgraph_cuda)
target_compile_options(symgraph_cuda PRIVATE $<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:CXX>>:-O1>)
target_compile_definitions(symgraph_cuda PRIVATE CUDNN_FRONTEND_SKIP_JSON_LIB)
target_include_directories(symgraph_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR} ${CUDNN_FRONTEND_INCLUDE_DIR})

# The driver's own library is not among these, so the programs start on a machine that has none.
set(SYMGRAPH_CUDA_LIBRARIES CUDA::cudart_static CUDA::cublasLt CUDA::nvrtc ${CUDNN_LIBRARY} CACHE INTERNAL "")
symgraph_add_objects(symgraph_cuda symgraph_fmt ${SYMGRAPH_CUDA_LIBRARIES})
