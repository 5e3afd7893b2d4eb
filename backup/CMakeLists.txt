shardq_folder(backup shardq_base shardq_proto shardq_client PkgConfig::xxhash Threads::Threads)
