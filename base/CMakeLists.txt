shardq_folder(base PkgConfig::crypto PkgConfig::jansson m)
