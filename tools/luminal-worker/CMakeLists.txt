luminal_tool(luminal-worker LuminalSearch)
