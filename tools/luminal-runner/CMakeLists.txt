luminal_tool(luminal-runner LuminalPipelines)
