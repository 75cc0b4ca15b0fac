luminal_tool(luminal-opt LuminalPipelines)
