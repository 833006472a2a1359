cmake_minimum_required(VERSION 3.20)
project(ebll_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)

set(interface_dependencies action_msgs builtin_interfaces geometry_msgs sensor_msgs std_msgs)
foreach(dependency IN LISTS interface_dependencies)
  find_package(${dependency} REQUIRED)
endforeach()

file(GLOB interfaces RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS
  msg/*.msg srv/*.srv action/*.action)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES ${interface_dependencies})

# rosidl exports NumPy's headers, which CMake refuses when the venv lies inside this folder.
set(python_bindings ${PROJECT_NAME}__rosidl_generator_py)
get_property(headers TARGET ${python_bindings} PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
set_property(TARGET ${python_bindings}
  PROPERTY INTERFACE_INCLUDE_DIRECTORIES "$<BUILD_INTERFACE:${headers}>")

# rosidl has called ament_python_install_package for this name, and a second call would collide.
install(DIRECTORY ${PROJECT_NAME} ebll_bench DESTINATION "${PYTHON_INSTALL_DIR}"
  PATTERN "__pycache__" EXCLUDE
  PATTERN "*.pyc" EXCLUDE)
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME})

# Unlike setuptools' scripts, these run the python3 on PATH, and so find the active venv's torch.
function(install_executable name module)
  set(executable "${PROJECT_BINARY_DIR}/executables/${name}")
  configure_file(scripts/executable.in "${executable}" @ONLY)
  install(PROGRAMS "${executable}" DESTINATION lib/${PROJECT_NAME})
endfunction()

foreach(node classifier console learner manager replica)
  install_executable(${node} ebll_ros.nodes.${node})
endforeach()
install_executable(ebll ebll_ros.cli.main)
install(PROGRAMS "${PROJECT_BINARY_DIR}/executables/ebll" DESTINATION bin)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
