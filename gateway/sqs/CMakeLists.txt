shardq_folder(sqs shardq_gateway PkgConfig::crypto PkgConfig::jansson PkgConfig::xxhash)
