shardq_folder(base)
