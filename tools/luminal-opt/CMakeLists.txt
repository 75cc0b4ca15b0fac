luminal_tool(luminal-opt LuminalPipelines)
# Plugins take Luminal's symbols from the tool that loads them.
set_target_properties(luminal-opt PROPERTIES ENABLE_EXPORTS ON)
