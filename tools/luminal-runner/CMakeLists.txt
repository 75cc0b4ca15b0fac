luminal_tool(luminal-runner LuminalSession)
# Plugins take Luminal's symbols from the tool that loads them.
set_target_properties(luminal-runner PROPERTIES ENABLE_EXPORTS ON)
