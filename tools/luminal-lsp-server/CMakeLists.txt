luminal_tool(luminal-lsp-server LuminalPipelines)
