# Defines cuda::headers. Roost opens NVIDIA's libraries at run time, so the build needs neither them nor nvcc.
# The headers come from a CUDA 13 toolkit, or else from NVIDIA's wheels. Set ROOST_CUDA_INCLUDE_DIRS to choose.

function(roost_find_cuda_headers)
  foreach(root IN LISTS ARGN)
    set(folder ${root}/include)
    set(missing "")
    foreach(header cuda.h nvrtc.h cublasLt.h crt/host_defines.h nv/target)
      if(NOT EXISTS ${folder}/${header} AND NOT EXISTS ${folder}/cccl/${header})
        list(APPEND missing ${header})
      endif()
    endforeach()
    if(NOT missing)
      file(STRINGS ${folder}/cuda.h is_cuda_13 REGEX "^#define CUDA_VERSION 13[0-9][0-9][0-9]")
      if(is_cuda_13)
        set(ROOST_CUDA_INCLUDE_DIRS ${folder} PARENT_SCOPE)
        return()
      endif()
    endif()
  endforeach()
endfunction()

if(NOT ROOST_CUDA_INCLUDE_DIRS)
  roost_find_cuda_headers(${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda)
endif()
if(NOT ROOST_CUDA_INCLUDE_DIRS)
  find_program(Python_EXECUTABLE python3)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import sys; print(';'.join(p + '/nvidia/cu13' for p in sys.path), end='')"
    OUTPUT_VARIABLE wheel_roots)
  roost_find_cuda_headers(${wheel_roots})
endif()
if(NOT ROOST_CUDA_INCLUDE_DIRS)
  message(FATAL_ERROR "Roost needs the headers of CUDA 13. Set CUDA_HOME to a toolkit, or run: "
                      "${Python_EXECUTABLE} -m pip install 'cuda-toolkit[cccl,crt,cublas,cudart,nvrtc]==13.0.*'")
endif()

add_library(cuda::headers INTERFACE IMPORTED)
target_include_directories(cuda::headers INTERFACE ${ROOST_CUDA_INCLUDE_DIRS})
